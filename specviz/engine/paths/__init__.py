"""Forward-pass implementations. Each optimised one is checked against transformers' own before it is used."""
