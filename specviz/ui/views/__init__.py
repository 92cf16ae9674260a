"""Views: the data that is sent to the browser. Every figure is computed here, so that the JavaScript only draws.

A view includes the parts of the saved file, so the page can save a result without the server storing anything.
"""
