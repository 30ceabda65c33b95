# Finds a file by its absolute path, and prints up to $1 bytes of it, or none if $1 is 0. Changes nothing.
#
# These fields each end with NUL: the path without symlinks, the work tree around it, the state, `r` if the file can be
# read and `w` if it can be written, and the contents. A last dot shows that all has arrived.

if ! resolve "$path"; then
	state=loop
elif [ -d "$real" ]; then
	state=folder
elif [ -f "$real" ]; then
	state=file
elif [ -e "$real" ]; then
	state=special
else
	rest=${real#"$folder"/}
	if [ -d "$folder/${rest%%/*}" ]; then
		state=denied
	elif exists "$folder/${rest%%/*}"; then
		state=blocked
	else
		case /$rest/ in
		*/../*) state=blocked ;;
		/*/*/) state=no_folder ;;
		*) state=missing ;;
		esac
	fi
fi

access=
if [ "$state" = file ]; then
	(: <"$real") 2>/dev/null && access=r
	can_write "$real" && access=${access}w
fi

if [ "$state" = file ] && [ "$1" != 0 ]; then
	size=$(attributes "$real")
	size=${size##* }
	if [ "${access%w}" != r ]; then
		state=denied
	elif [ "${size:-0}" -gt "$1" ]; then
		state=large
	fi
fi

# The work tree around the file is its project. A home folder is none, even if it is a repository.
home=$(cd -P -- "${HOME:-/}" 2>/dev/null && pwd)
while [ "$folder" ] && { [ ! -e "$folder/.git" ] || [ "$folder" = "$home" ]; }; do folder=${folder%/*}; done

printf '%s\0' "$real" "$folder" "$state" "$access"
if [ "$state" = file ] && [ "$1" != 0 ]; then
	# One byte more shows that a file is too large although its size doesn't say so, as in /proc.
	head -c $(($1 + 1)) <"$real" || exit
fi
printf '\0.'
