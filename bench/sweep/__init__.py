"""Times single ONNX ops, and small graphs that have been slow, against ONNX Runtime."""
