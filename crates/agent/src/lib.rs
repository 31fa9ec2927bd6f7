//! A small coding agent with skills, sub-agents and MCP.
