"""The HTTP API, the MCP server and the inspector: thin skins over the client."""
