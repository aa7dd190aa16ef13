"""The typed records in which stages meet, each with its one reader and its one writer."""
