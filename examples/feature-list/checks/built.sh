set -e
for command in add done; do
    if grep -qs "[\"']$command[\"']" todo.py; then sh "checks/$command.sh"; fi
done
