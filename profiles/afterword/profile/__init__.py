"""Profile logic. Nothing here touches the database or a model."""
