"""Anthropic's Claude Code."""

import json

from appliance.harnesses.base import FOLDER, Brief, ModelAccess
from appliance.harnesses.program import (
    MCP_START_SEC,
    PATIENCE_SEC,
    Launch,
    Program,
    flag,
    mcp_address,
)
from guest_agent.wire import BUNDLE

_MODELS = [f"ANTHROPIC_DEFAULT_{tier}_MODEL" for tier in ("FABLE", "OPUS", "SONNET", "HAIKU")]
_TIMEOUTS = (
    "API_TIMEOUT_MS",
    "CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS",
    "CLAUDE_STREAM_IDLE_TIMEOUT_MS",
)


class ClaudeCode(Program):
    name = "claude-code"
    dialects = ("anthropic",)
    efforts = ("low", "medium", "high", "xhigh", "max")

    def launch(self, task: Brief, model: ModelAccess) -> Launch:
        servers = {
            server.name: {
                "type": server.transport.removeprefix("streamable-"),
                **mcp_address(server),
            }
            for server in task.mcp_servers
        }
        argv = [
            *(f"{BUNDLE}/claude", "--print", "--verbose", "--output-format", "stream-json"),
            *("--permission-mode", "bypassPermissions", "--model", model.name),
            *("--strict-mcp-config", "--mcp-config", f"{FOLDER}/mcp.json"),
            *flag("--effort", model.effort),
            *flag("--disallowedTools", not model.has_web and "WebSearch,WebFetch"),
        ]
        env = {
            "ANTHROPIC_BASE_URL": model.url,
            "ANTHROPIC_AUTH_TOKEN": model.token,
            "CLAUDE_CONFIG_DIR": FOLDER,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "IS_SANDBOX": "1",
            **dict.fromkeys([*_MODELS, "CLAUDE_CODE_SUBAGENT_MODEL"], model.name),
            **dict.fromkeys(_TIMEOUTS, str(1000 * PATIENCE_SEC)),
            **dict.fromkeys(("MCP_TIMEOUT", "MCP_CONNECT_TIMEOUT_MS"), str(1000 * MCP_START_SEC)),
        }
        if model.context_tokens:
            env["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] = str(model.context_tokens)
        return Launch(
            argv, env, {"mcp.json": json.dumps({"mcpServers": servers})}, task.instruction
        )
