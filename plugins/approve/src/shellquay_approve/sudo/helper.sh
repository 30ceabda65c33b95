# Runs on the host beside one action, apart from the agent's shell. Orders arrive on stdin, and events leave on stdout.
set +axv
PATH=/usr/bin:/bin:/usr/sbin:/sbin:/run/current-system/sw/bin
umask 077
unset password
echo
read -r token name

# Where printf is a program, the password would be in its arguments.
[ "$(id -u)" != 0 ] && [ "$(command -v printf)" = printf ] || exit
for sudo in /usr/bin/sudo /bin/sudo /usr/local/bin/sudo /run/wrappers/bin/sudo ""; do
  [ -u "$sudo" ] && [ ! -O "$sudo" ] && break
done
[ -n "$sudo" ] || exit

# sudo starts this when it wants a password, and reads its stdout. The command's own stdin is left alone.
# Without a password it kills sudo, since an empty answer would count as a failed login.
askpass='#!/bin/sh
[ $# = 1 ] || exit 0
[ ! -O /proc/$PPID ] || exit 1
/usr/bin/env -i PATH='$PATH' mkfifo -m 600 "${0%/*}/$$" || exit
exec <>"${0%/*}/$$"
printf "ask %s %s %s %s\n" "$SHELLQUAY_SUDO_TOKEN" $$ $PPID "$1" >"${0%/*}/requests" && read -r answer
[ "$answer" != yes ] || exec /usr/bin/env -i PATH='$PATH' head -n 1
kill -KILL $PPID'

# Confined commands can't write to the first of these. Any may be read-only or mounted noexec.
mkdir "$HOME/.shellquay"
for folder in "$HOME/.shellquay" /tmp /dev/shm ""; do
  [ -n "$folder" ] || exit
  folder=$folder/.shellquay-sudo-$name
  mkdir "$folder" || continue
  printf '%s\n' "$askpass" >"$folder/askpass" && chmod 700 "$folder/askpass" && "$folder/askpass" &&
    mkfifo "$folder/requests" && break
  rm -r "$folder"
done

# The pipe loses its name before anything is written to it.
answer() {
  [ -p "$1" ] && { rm "$1" && printf '%s\n' "$2"; } 1<>"$1"
}
clean_up() {
  rm "$folder/askpass"
  for pipe in "$folder"/[0-9]*; do answer "$pipe" no; done
  rm -r "$folder"
  kill $forwarder
}
trap exit HUP INT PIPE TERM
trap clean_up EXIT
cat <>"$folder/requests" &
forwarder=$!

printf 'ready %s %s %s %s\n' "$sudo" "$(uname -n)" "$(id -un)" "$folder"
while read -r order word; do
  case $order in
  run)
    {
      output=$(LC_ALL=C SUDO_ASKPASS=$folder/askpass SHELLQUAY_SUDO_TOKEN=$token "$sudo" -k -A "$word" 2>&1)
      status=$?
      printf '%s\n' "$output" | sed 's/^/out /'
      echo "end $status"
    } </dev/null &
    ;;
  yes)
    IFS= read -r password && answer "$folder/$word" "yes
$password"
    unset password
    ;;
  no) answer "$folder/$word" no ;;
  esac
done
