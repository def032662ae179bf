# Sourced by the other scripts, with the extras to install as its argument. It makes .venv, builds
# ez into it and activates it. The work is skipped while nothing that it depends on has changed.
checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
[ -x "$checkout/.venv/bin/python" ] || "${PYTHON:-python3}" -m venv "$checkout/.venv"
source "$checkout/.venv/bin/activate"

stamp="$checkout/.venv/built-${1:-plain}"
inputs=$(cd "$checkout" && {
  find pyproject.toml setup.py constraints.txt csrc -type f
  find ez -name '*.pyx' -o -name '*.px[di]'
} | sort | xargs cksum | cksum)
if [ "$(cat "$stamp" 2>/dev/null)" != "$inputs" ] || ! python -c 'import ez.mcts.host._engine' 2>/dev/null; then
  echo "Installing ez and its dependencies into .venv. The first time takes a few minutes." >&2
  python -m pip install --quiet --constraint "$checkout/constraints.txt" \
    --editable "$checkout${1:+[$1]}" >&2
  echo "$inputs" >"$stamp"
fi
