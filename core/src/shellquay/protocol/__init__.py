"""Speaking MCP. Importing `server` or `stdio` loads the SDK, which takes most of a second."""
