"""The desktop's tools: one set, for the built-in loop and, over MCP, for any program."""
