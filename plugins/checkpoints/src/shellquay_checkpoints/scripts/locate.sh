# Resolves the paths of the workspace and the store. It changes nothing, and works without git.

# Print a path with its symlinks resolved, even if its last components don't exist.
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
	cwd=${1:-$HOME}
	shift
	for each; do resolve "$each"; done
}

stat_variant() {
	case $(stat -c %.9Z / 2>/dev/null) in
	[0-9]*.[0-9]*) printf gnu ;;
	*) if stat -c %f / >/dev/null 2>&1; then printf busybox; else printf bsd; fi ;;
	esac
}

# Print the type of the workspace's path, then git's version if git is installed.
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

# Takes the keys of stores, and prints the paths of their checkpoints, newest first.
last_used() {
	cd "$storage" 2>/dev/null || return 0
	for key; do
		shift
		set -- "$@" "$key"/refs/checkpoints/*
	done
	ls -td "$@" 2>/dev/null || :
}
