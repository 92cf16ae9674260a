"""Models and decoding. Only this package and the drafters' runtimes import torch. It needs no Gradio."""
