# Sourced by a wrapper, to run the next program of the same name on PATH.
set -f
IFS=:
name=${0##*/} after=
for folder in $PATH; do
  if [ "$folder/$name" -ef "$0" ]; then
    after=1
  elif [ -n "$after" ] && [ -f "$folder/$name" ] && [ -x "$folder/$name" ]; then
    exec "$folder/$name" "$@"
  fi
done
echo "$name: command not found" >&2
exit 127
