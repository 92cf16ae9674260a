"""The entry point on Hugging Face Spaces."""

from specviz.ui.app import build

demo = build()

if __name__ == "__main__":
    demo.launch()
