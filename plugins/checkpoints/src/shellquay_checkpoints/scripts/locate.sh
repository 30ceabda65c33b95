# Finding the workspace and the storage. It changes nothing, and needs no git.

# Print where a path really is, even if its last parts don't exist.
resolve() {
	path=$1 rest=
	case $path in
	'~' | '~/'*) path=${HOME:?is not set}${path#?} ;;
	/*) ;;
	*) path=$cwd/$path ;;
	esac
	until cd -P -- "${path:-/}" 2>/dev/null; do
		rest=/${path##*/}$rest path=${path%/*}
	done
	printf '%s' "${PWD%/}$rest"
	next_section
}

locate() {
	cwd=$1
	shift
	for each; do resolve "$each"; done
	if stat -c %f / >/dev/null 2>&1; then printf gnu; else printf bsd; fi
}

# Say what is at the workspace's path, and whether git works.
inspect() {
	if [ -d "$root" ]; then
		printf folder
	elif exists "$root"; then
		printf other
	elif [ -d "$store" ]; then
		printf deleted
	fi
	next_section
	git --version 2>/dev/null || :
}
