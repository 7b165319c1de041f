"""A model as an ONNX graph or a SQL query. `pipeline` states the arithmetic once, and a backend spells it."""
