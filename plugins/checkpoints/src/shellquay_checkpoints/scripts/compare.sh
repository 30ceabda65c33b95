# Gathering what a restore is planned from. Nothing here writes to the workspace.

show_tree() {
	git cat-file blob "$1:$placeholder"
	next_section
	git ls-tree -r -z "$1"
	next_section
}

start_probe() {
	trap discard_work EXIT
	mkdir -p "$work/rules"
	enter_workspace
}

# Which of the entries in `surplus` the checkpoint's own .gitignore files and patterns would leave out.
ignored_then() (
	cd "$work/rules"
	export GIT_WORK_TREE="$PWD" GIT_INDEX_FILE="$work/rules.index"
	git update-index -z --index-info <"$work/ignore-files"
	git checkout-index --all
	GIT_INDEX_FILE=$work/surplus.index
	git update-index -z --index-info <"$work/surplus"
	indexed_but_ignored "$@"
	next_section
)

# The first paths that the present snapshot, whose tree is $1, leaves out.
ignored_now() {
	export GIT_INDEX_FILE="$work/index"
	git read-tree "$1"
	shift
	not_indexed --ignored "$@" 2>/dev/null | head -c 65536
	next_section
}

occupied() {
	for path; do
		if exists "./$path"; then items "$path"; fi
	done
	next_section
}

# Takes pairs of a folder and the length of its listing if it has only what the snapshot holds.
crowded() {
	while [ $# != 0 ]; do
		length=$({ find "./$1" -print0 2>/dev/null || echo failed; } | head -c $(($2 + 1)) | wc -c)
		[ $((length)) = "$2" ] || items "$1"
		shift 2
	done
	next_section
}
