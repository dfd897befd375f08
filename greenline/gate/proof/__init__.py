"""What proves a feature, before it rides the train."""
