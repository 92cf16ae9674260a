"""The page. `app` needs Gradio; `views` and `export` do not."""
