set -e
export TODO_FILE="$(mktemp)"
python3 todo.py add milk
python3 todo.py add tea
python3 todo.py done 1
test "$(python3 todo.py list)" = "1 tea"
