# Functions shared by all the scripts. The environment has been cleared except for PATH and HOME. The server sets
# these variables, among others:
#   root   the workspace's path, with symlinks resolved
#   store  the git repository that stores the checkpoints
#   work   this operation's temporary folder, inside the store
#
# Lists of paths are NUL-separated files. Paths are never word-split, globbed or evaluated.
set -eu
umask 077

next_section() { printf '\0///\0'; }
exists() { [ -e "$1" ] || [ -h "$1" ]; }
print_list() { [ $# = 0 ] || printf '%s\0' "$@"; }

write_list() {
	file=$work/$1
	shift
	print_list "$@" >"$file"
}

die() {
	printf '%s\n' "$*" >&2
	exit 3
}

# Change to a folder. Fail if its path goes through a symlink.
enter() { cd -P -- "$1" 2>/dev/null && [ "$PWD" = "$1" ]; }

# Read a list of paths, and print "MODE UID GID SIZE INODE CTIME PATH//" for each one that exists.
stat_paths() { xargs -0 sh -c "$stat"' -- "$@"' sh 2>/dev/null || :; }

# HOME is set to the store so that git doesn't load the user's configuration.
open_store() {
	command -v git >/dev/null || exit 127
	export HOME="$store" GIT_DIR="$store"
	export GIT_CONFIG_NOSYSTEM=1 GIT_ATTR_NOSYSTEM=1 GIT_LITERAL_PATHSPECS=1
	if exists "$store" && { [ -h "$store" ] || [ ! -O "$store" ]; }; then
		die "$store is not a folder owned by this user. Set checkpoint_dir to a private folder."
	fi
}

# Safe for two servers to run at once: each file is renamed into place, and HEAD is created last.
create_store() {
	[ ! -f "$store/HEAD" ] || return 0
	mkdir -p "$store/objects" "$store/refs" "$store/info" "$store/scans" "$store/empty" "$work" ||
		die "Set checkpoint_dir to a folder that can be written."
	printf '%s\n' "$root" >"$work/workspace"
	echo '* -text -crlf -ident !eol !filter !working-tree-encoding' >"$work/attributes"
	echo 'ref: refs/heads/unused' >"$work/HEAD"
	printf '%s\n' '[core]' repositoryformatversion=0 filemode=true symlinks=true logAllRefUpdates=false \
		protectNTFS=false protectHFS=false looseCompression=1 fsync=committed fsyncMethod=batch \
		'[user]' name=shellquay email=shellquay@localhost \
		'[gc]' packRefs=false writeCommitGraph=false \
		'[pack]' threads=1 windowMemory=64m >"$work/config"
	mv -f "$work/attributes" "$store/info/"
	mv -f "$work/workspace" "$work/config" "$work/HEAD" "$store/"
}

# A deleted workspace is treated as an empty one.
enter_workspace() {
	if exists "$root"; then
		enter "$root" || die "$root is no longer a folder that can be entered, or its path now goes through a symlink."
	else
		cd -P "$store/empty"
	fi
	export GIT_WORK_TREE="$PWD"
}

remove_work_dir() { rm -rf "$work"; }

list_checkpoints() {
	[ ! -f "$store/HEAD" ] ||
		git for-each-ref --format='%(refname:strip=2) %(tree) %(contents:subject)' refs/checkpoints
}

# These two functions take the scope's patterns as --exclude options.
not_indexed() { git ls-files -z --others --directory --exclude-per-directory=.gitignore "$@"; }
indexed_but_ignored() { git ls-files -z --cached --ignored --exclude-per-directory=.gitignore "$@"; }
