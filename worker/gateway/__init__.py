"""The gateway through which an agent program reaches its model, with no key and within budget."""
