set -e
export TODO_FILE="$(mktemp)"
python3 todo.py add milk
test "$(python3 todo.py list)" = "1 milk"
