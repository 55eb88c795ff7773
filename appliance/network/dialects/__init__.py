"""The model APIs that the gateway speaks, one to a module. All of it is pure."""

from appliance.network.dialects.anthropic import Anthropic
from appliance.network.dialects.base import Dialect
from appliance.network.dialects.chat import ChatCompletions
from appliance.network.dialects.gemini import Gemini
from appliance.network.dialects.responses import Responses

DIALECTS: dict[str, Dialect] = {
    dialect.name: dialect for dialect in (Anthropic(), Responses(), ChatCompletions(), Gemini())
}
