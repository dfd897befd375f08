"""The bus: one durable, ordered log of typed events, with work queues and blobs."""
