"""From scores to preferences, ties and a recommendation."""
