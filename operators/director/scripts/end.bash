# Kills the scripts that run under a label, which is the input.
IFS= read -r -d '' label || exit

for attempt in 1 2 3 4 5 6 7 8 9 10; do
  found=$(pgrep -u "$(id -u)" -f "^bash -c .* $label\$")
  case $? in
    0) found=$(echo $found) ;;
    1) exit 0 ;;
    *) exit 1 ;;
  esac
  groups=$(ps -o pgid= -p "${found// /,}")
  end_trees $found
  for group in $groups; do kill -KILL -- "-$group" 2>/dev/null; done
  sleep "0.$((attempt - 1))"
done
echo "these processes do not end: $found" >&2
exit 1
