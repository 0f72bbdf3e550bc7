"""The data sets that come with symsel."""
