"""Running a model: runners, the runtime that selects one, and temporal filtering. No Keras import."""
