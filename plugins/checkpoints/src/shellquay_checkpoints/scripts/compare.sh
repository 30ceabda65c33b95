# Collects the information needed to plan a restore. Nothing here writes to the workspace.

show_tree() {
	git cat-file blob "$1:$placeholder"
	next_section
	git ls-tree -r -z "$1"
	next_section
}

start_comparison() {
	trap remove_work_dir EXIT
	mkdir -p "$work/rules"
	enter_workspace
}

# Print the entries in the list `extra-paths` that the target checkpoint's .gitignore files and patterns ignore.
ignored_by_target() (
	cd "$work/rules"
	export GIT_WORK_TREE="$PWD" GIT_INDEX_FILE="$work/rules.index"
	git update-index -z --index-info <"$work/ignore-files"
	git checkout-index --all
	GIT_INDEX_FILE=$work/extra-paths.index
	git update-index -z --index-info <"$work/extra-paths"
	indexed_but_ignored "$@"
	next_section
)

# Print the paths that the current snapshot (tree $1) ignores, up to 64 KiB of them.
ignored_by_current() {
	export GIT_INDEX_FILE="$work/index"
	git read-tree "$1"
	shift
	not_indexed --ignored "$@" 2>/dev/null | head -c 65536
	next_section
}

existing_paths() {
	for path; do
		if exists "./$path"; then print_list "$path"; fi
	done
	next_section
}

# Takes FOLDER LENGTH pairs, where LENGTH is the size of `find` output if the folder has only saved files. Prints
# the folders whose output has a different size.
folders_with_unsaved_files() {
	while [ $# != 0 ]; do
		length=$({ find "./$1" -print0 2>/dev/null || echo failed; } | head -c $(($2 + 1)) | wc -c)
		[ $((length)) = "$2" ] || print_list "$1"
		shift 2
	done
	next_section
}
