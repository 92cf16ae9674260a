"""The view of a traffic measurement, for the Your server tab."""

from specviz.analysis.traffic.report import as_csv, by_prompt_length, report, table
from specviz.record import formats
from specviz.record.traffic import FORMAT, MOST_SERVERS, Traffic
from specviz.ui.views.run import View


def traffic_view(traffic: Traffic) -> View:
    """The measurement's `saved` file and its `figures`, both as JSON text, which Gradio compares cheaply."""
    return {"saved": formats.to_json(FORMAT.document(traffic)), **exported_view(traffic)}


def exported_view(traffic: Traffic) -> View:
    """The view for an HTML export: the figures without the saved file, which may contain the prompts."""
    figures = report(traffic)
    drawn = {"table": table(figures), "by_prompt_length": by_prompt_length(figures), "csv": as_csv(figures)}
    extendable = bool(traffic.conversations and traffic.rounds) and len(traffic.before_sitting().servers) < MOST_SERVERS
    offers = {"extendable": extendable, "sitting_unfinished": bool(traffic.sitting)}
    return {"figures": formats.to_json({**figures, **drawn, **offers, "date": traffic.date})}
