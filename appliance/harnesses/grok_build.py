"""xAI's Grok Build."""

import tomli_w

from appliance.harnesses.base import FOLDER, Brief, ModelAccess
from appliance.harnesses.program import (
    MCP_START_SEC,
    PATIENCE_SEC,
    PROMPT,
    TOKEN_VARIABLE,
    Launch,
    Program,
    flag,
    mcp_address,
)
from appliance.network.dialects.base import present
from guest_agent.wire import BUNDLE

_BACKENDS = {"openai-responses": "responses", "openai-chat-completions": "chat_completions"}
_NEED_ITS_MAKER = ("feedback", "image_gen", "remote_fetch", "telemetry", "video_gen")
_FOR_ITS_DISPLAY = ("title_refresh", "turn_summary")
_USELESS_TOOLS = "ask_user_question,enter_plan_mode,exit_plan_mode,image_edit,send_feedback"


class GrokBuild(Program):
    name = "grok-build"
    dialects = tuple(_BACKENDS)
    mcp_transports = ("stdio", "streamable-http")
    efforts = ("none", "minimal", "low", "medium", "high", "xhigh", "max")

    def launch(self, task: Brief, model: ModelAccess) -> Launch:
        served = present(
            model=model.name,
            base_url=f"{model.url}/v1",
            env_key=TOKEN_VARIABLE,
            api_backend=_BACKENDS[model.dialect],
            context_window=model.context_tokens,
            reasoning_efforts=model.effort and [{"value": model.effort}],
            inference_idle_timeout_secs=PATIENCE_SEC,
        )
        config = {
            "models": dict.fromkeys(("default", "session_summary", "web_search"), model.name),
            "model": {model.name: served},
            "features": dict.fromkeys(_NEED_ITS_MAKER + _FOR_ITS_DISPLAY, False),
            "harness": {"disable_codebase_upload": True},
            "mcp_servers": {
                server.name: mcp_address(server) | {"startup_timeout_sec": MCP_START_SEC}
                for server in task.mcp_servers
            },
        }
        argv = [
            *(f"{BUNDLE}/grok", "--prompt-file", PROMPT, "--model", model.name),
            *("--output-format", "streaming-json", "--sandbox", "off", "--always-approve"),
            *("--no-plan", "--disallowed-tools", _USELESS_TOOLS),
            *flag("--reasoning-effort", model.effort),
            *(() if model.has_web else ("--disable-web-search",)),
        ]
        env = {"GROK_HOME": FOLDER, "GROK_DISABLE_AUTOUPDATER": "1"}
        return Launch(argv, env, {"config.toml": tomli_w.dumps(config)})
