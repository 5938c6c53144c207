"""How to run the agent programs that `nightcrew init --agent` knows."""

from typing import NamedTuple


class Recipe(NamedTuple):
    install: str
    command: str
    model: str
    key: str


RECIPES = {
    "claude": Recipe(
        "npm install -g @anthropic-ai/claude-code",
        """\
CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 claude --print --model "$NIGHTCREW_MODEL" \\
    --allowedTools Bash Edit Write --disallowedTools WebSearch WebFetch < "$NIGHTCREW_PROMPT_FILE"
""",
        "anthropic:claude-opus-5",
        "ANTHROPIC_API_KEY",
    ),
    # Its own sandbox cannot start inside nightcrew's.
    "codex": Recipe(
        "npm install -g @openai/codex",
        """\
codex exec --model "$NIGHTCREW_MODEL" --sandbox danger-full-access --skip-git-repo-check \\
    --ephemeral -c web_search=disabled -c model_provider=nightcrew \\
    -c model_providers.nightcrew.name=nightcrew \\
    -c model_providers.nightcrew.base_url="$OPENAI_BASE_URL" \\
    -c model_providers.nightcrew.env_key=OPENAI_API_KEY - < "$NIGHTCREW_PROMPT_FILE"
""",
        "openai:gpt-5.5",
        "OPENAI_API_KEY",
    ),
    "aider": Recipe(
        "pip install aider-chat",
        """\
LITELLM_LOCAL_MODEL_COST_MAP=True aider --model "anthropic/$NIGHTCREW_MODEL" \\
    --weak-model "anthropic/$NIGHTCREW_MODEL" --yes-always --no-git --no-detect-urls \\
    --no-check-update --no-analytics --no-show-model-warnings --no-show-release-notes \\
    --chat-history-file "$HOME/chat" --input-history-file "$HOME/input" \\
    --message-file "$NIGHTCREW_PROMPT_FILE" {paths}
""",
        "anthropic:claude-haiku-4-5",
        "ANTHROPIC_API_KEY",
    ),
}
RECIPES["claude-code"] = RECIPES["claude"]
