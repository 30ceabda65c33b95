# What every script starts with. The environment is empty but for PATH and HOME, and these are set:
#   root   the workspace, with no symlink in its path
#   store  the shadow repository
#   work   this operation's own folder in the store
# Lists of paths are NUL-separated files. No path is ever split, matched or evaluated.
set -eu
umask 077

next_section() { printf '\0///\0'; }
exists() { [ -e "$1" ] || [ -h "$1" ]; }
items() { [ $# = 0 ] || printf '%s\0' "$@"; }

list() {
	file=$work/$1
	shift
	items "$@" >"$file"
}

die() {
	printf '%s\n' "$*" >&2
	exit 3
}

# Change to a folder, unless a symlink leads there.
enter() { cd -P -- "$1" 2>/dev/null && [ "$PWD" = "$1" ]; }

# Print "MODE UID GID SIZE INODE CTIME PATH//" for each listed path that exists.
describe() { xargs -0 sh -c "$stat"' -- "$@"' sh 2>/dev/null || :; }

# With the store as its home, git finds none of the user's settings.
open_store() {
	command -v git >/dev/null || exit 127
	export HOME="$store" GIT_DIR="$store"
	export GIT_CONFIG_NOSYSTEM=1 GIT_ATTR_NOSYSTEM=1 GIT_LITERAL_PATHSPECS=1
	if exists "$store" && { [ -h "$store" ] || [ ! -O "$store" ]; }; then
		die "$store is not a folder of this user's. Set checkpoint_dir to a private folder."
	fi
}

# Each file appears whole, and HEAD comes last, so that two servers can do this at once.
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

# A deleted workspace reads as an empty one.
enter_workspace() {
	if exists "$root"; then
		enter "$root" || die "$root is no longer a folder that can be entered, or a symlink now leads there."
	else
		cd -P "$store/empty"
	fi
	export GIT_WORK_TREE="$PWD"
}

discard_work() { rm -rf "$work"; }

list_checkpoints() {
	[ ! -f "$store/HEAD" ] ||
		git for-each-ref --format='%(refname:strip=2) %(tree) %(contents:subject)' refs/checkpoints
}

# These two take the scope's patterns as options.
not_indexed() { git ls-files -z --others --directory --exclude-per-directory=.gitignore "$@"; }
indexed_but_ignored() { git ls-files -z --cached --ignored --exclude-per-directory=.gitignore "$@"; }
