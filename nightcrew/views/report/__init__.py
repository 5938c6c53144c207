"""The morning report: its facts, their outline, and the outline as Markdown or HTML."""
