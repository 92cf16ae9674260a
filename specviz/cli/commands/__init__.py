"""One module per command, with `add_flags` and `run`. The module's docstring is the command's help text.

Commands import torch and Gradio only inside `run`, so that replaying a file loads neither.
"""
