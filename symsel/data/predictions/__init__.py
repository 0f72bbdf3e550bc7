"""The predictions of models that were trained elsewhere."""
