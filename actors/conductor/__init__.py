"""The conductor: it turns outcomes into the next tasks, as the engine directs."""
