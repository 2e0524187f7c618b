"""What checks are written in, and how their answers are judged. Nothing here touches an engine."""
