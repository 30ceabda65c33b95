# Functions shared by all the scripts. The environment has been cleared except for PATH and HOME. The server sets
# these variables, among others:
#   root     the workspace's path, with symlinks resolved
#   storage  the folder that has the host's stores
#   store    the git repository that stores the workspace's checkpoints
#   work     this operation's temporary folder, inside the store
#
# Lists of paths are NUL-separated files. Paths are never word-split, globbed or evaluated.
set -eu
umask 077
cd / # The server's own folder may have been deleted.
newline='
'

next_section() { printf '\0///\0'; }
exists() { [ -e "$1" ] || [ -h "$1" ]; }
print_list() { [ $# = 0 ] || printf '%s\0' "$@"; }
is_running() { [ -n "$1" ] && kill -0 "$1" 2>/dev/null; }

# Set $line to the first line of a file, or to nothing.
read_line() { { IFS= read -r line <"$1"; } 2>/dev/null || line=; }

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

# Make a reflink, or fail. Where macOS can't clone, its cp copies instead, so that is ruled out first.
clone() {
	case $stat in
	*' -f '*) df -T apfs "$1" | grep -q / && [ "$(stat -f %d "$1")" = "$(stat -f %d "${2%/*}")" ] && cp -c "$1" "$2" ;;
	*) cp --reflink=always "$1" "$2" ;;
	esac 2>/dev/null
}

# matches_clone NAME PATH: a reflink is named after its source's status.
matches_clone() { [ "$(print_list "./$2" | stat_paths | head -n 1 | cut -d ' ' -f 1-6 | tr ' ' _)" = "$1" ]; }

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
	echo +64 >>"$store/usage"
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

# Takes ids, and deletes those checkpoints unless they must be kept.
drop_checkpoints() {
	[ $# != 0 ] || return 0
	forget_expired_pins
	for id; do
		shift
		[ -f "$store/kept/$id" ] || set -- "$@" "refs/checkpoints/$id" "refs/states/$id"
	done
	[ $# != 0 ] || return 0
	git for-each-ref --format='delete %(refname)' "$@" | git update-ref --stdin 2>/dev/null || :
	: >"$store/garbage"
}

forget_expired_pins() { [ ! -d "$store/kept" ] || find "$store/kept" -type f -mmin +10080 -exec rm -f {} +; }

# Run git on the user's own repository. The agent can edit its configuration, so nothing named there may be started.
users_git() (
	unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE
	GIT_ALLOW_PROTOCOL=none GIT_OPTIONAL_LOCKS=0 exec git -c core.fsmonitor= -c 'safe.directory=*' "$@" 2>/dev/null
)

# The server defines `with_patterns` and its relatives, which run a command with a scope's --exclude options.
not_indexed() { with_patterns ${among-} git ls-files -z --others --directory --exclude-per-directory=.gitignore "$@"; }
not_indexed_even_if_ignored() { with_patterns_for_ignored ${among-} git ls-files -z --others --directory "$@"; }
# Run one of those two for only the paths that are listed on stdin.
among_input() (among='xargs -0' && "$@")
indexed_but_ignored() { git ls-files -z --cached --ignored "$@"; }
