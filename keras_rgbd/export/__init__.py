"""SavedModel, LiteRT and ONNX files, each checked against Keras before it is handed over."""
