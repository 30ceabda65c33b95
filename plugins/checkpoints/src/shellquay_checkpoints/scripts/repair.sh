# Finds and brings back what a git folder has lost, while it still has the commit that was checked out. A repair only
# adds: no file is replaced, and no branch or tag is moved.
#
# $path is the git folder, and $copy$path is the saved one. $state names the saved history, as in repositories.sh.

present_git() { users_git --git-dir="$path" -c core.hooksPath=/dev/null "$@"; }
saved_git() (
	export GIT_OBJECT_DIRECTORY="${state%/*}/files$path/objects"
	users_git --git-dir="$copy$path" "$@"
)

# These two print "OBJECT NAME" lines. Stashes are oldest first.
saved_refs() { saved_git for-each-ref --format='%(objectname) %(refname)' refs/heads refs/tags refs/notes || :; }
saved_stashes() { saved_git log -g --no-show-signature --format='%H %gs' refs/stash -- | sed '1!G;h;$!d'; }

# Deleting a branch or dropping a stash leaves its objects in place, so that is no loss.
missing_objects() {
	{ saved_refs && saved_stashes; } | cut -d ' ' -f 1 | present_git cat-file --batch-check | sed -n 's/ missing$//p'
}

# git removes the stash's ref and its log together.
lost_stash_ref() { [ -s "$path/logs/refs/stash" ] && ! present_git rev-parse -q --verify refs/stash >/dev/null; }
same_stash() { [ "$(present_git rev-parse -q --verify refs/stash)" = "$(saved_git rev-parse -q --verify refs/stash)" ]; }

lacks_files() {
	for file in "$copy$path/config" "$copy$path/info/exclude" "$copy$path/logs/HEAD" "$copy$path"/hooks/*; do
		case $file in *.sample) continue ;; esac
		if exists "$file" && ! exists "${file#"$copy"}"; then return 0; fi
	done
	lost_stash_ref || { [ -s "$copy$path/logs/refs/stash" ] && ! exists "$path/logs/refs/stash" && same_stash; }
}

# Print "lacks-objects", "lacks-files" or "present".
damage() {
	if [ -n "$(missing_objects)" ]; then
		echo lacks-objects
	elif lacks_files; then
		echo lacks-files
	else
		echo present
	fi
}

# add_missing FOLDER ENTRY...: move the entries into the folder, or merge them with its subfolders of the same name.
add_missing() (
	folder=$1
	shift
	for entry; do
		shift
		there=$folder/${entry##*/}
		if ! exists "$there"; then
			! exists "$entry" || set -- "$@" "$entry"
		elif [ -d "$entry" ] && [ ! -h "$entry" ] && [ -d "$there" ] && [ ! -h "$there" ]; then
			add_missing "$there" "$entry"/* || exit
		fi
	done
	[ $# = 0 ] || { enter "$folder" && mv "$@" .; }
)

repair_repository() {
	from=$copy$path refs=$(saved_refs) stashes=$(saved_stashes) missing=$(missing_objects)
	rm -f "$from/info/sparse-checkout" # It would hide files.
	same_stash || rm -f "$from/logs/refs/stash"
	if lost_stash_ref; then
		tail -n 1 "$path/logs/refs/stash" | cut -d ' ' -f 2 >"$from/stash"
		add_missing "$path/refs" "$from/stash" || return
	fi
	add_missing "$path" "$from/objects" "$from/config" "$from/hooks" "$from/logs" "$from/info" || return
	[ -n "$missing" ] || return 0
	for each in modules worktrees lfs; do
		exists "$path/$each" || add_missing "$path" "$from/$each" || return
	done
	printf '%s\n' "$refs" | add_refs && printf '%s\n' "$stashes" | add_stashes
}

was_missing() { case $missing in *"$1"*) ;; *) false ;; esac; }

# Where the name now means another commit, a lost branch or tag comes back as restored-COMMIT/NAME.
add_refs() {
	while read -r object ref; do
		[ -n "$ref" ] || continue
		present_git update-ref --no-deref "$ref" "$object" '' && continue
		was_missing "$object" && [ "$(present_git rev-parse -q --verify "$ref")" != "$object" ] || continue
		name=${ref#refs/*/}
		present_git update-ref "${ref%"$name"}restored-$(printf %.12s "$object")/$name" "$object" || return
	done
}

add_stashes() {
	listed=$(present_git rev-list -g refs/stash --) || :
	while read -r object message; do
		case $listed in *"$object"*) continue ;; esac
		present_git update-ref --create-reflog -m "${message:-restored}" refs/stash "$object" || return
	done
}
