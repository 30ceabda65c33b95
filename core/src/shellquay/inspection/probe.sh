# Answers the queries of contracts/inspection.py, and changes nothing. It runs before most commands, so it prefers
# builtins. The caller sets `separator`, `cache_names`, `build_names`, `copied_names`, `credentials`, `installed`,
# `max_entries` and `max_bytes`.
#
# The report has one line for each fact, whose first character says what it is:
#   Q  the next query begins       ?  the query, or after a path that path, can't be answered in full
#   f d o -  a path that is a file, a folder, something else or hidden from this user, or missing
#   F E C  a file, an empty folder or a whole cache folder in that path
#   R  the work tree around that path        T  a folder that CACHEDIR.TAG marks
#   B  a build folder, whose ignored files are build output
#   I N  where a moved file would land: in an ignored cache or build folder, or not
#   W G M S  a work tree, its git folder, its common git folder, and a submodule's path in it
#   X  a file whose text is wanted

nl='
'
tab='	'
IFS=$nl
ignoring=
unset CDPATH GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE
export LC_ALL=C GIT_OPTIONAL_LOCKS=0 GIT_NO_LAZY_FETCH=1

say() {
	case $2 in
	*"$nl"*) echo '?' ;;
	*) printf '%s%s\n' "$1" "$2" ;;
	esac
}

section() { printf '%s%s\n' "$separator" "$1"; }

exists() { [ -e "$1" ] || [ -L "$1" ]; }

# A repository's settings can name programs, which must not run before the command is approved.
git_in() { git -c core.fsmonitor=false -C "$@" 2>/dev/null; }

# Set `real` to path $1 without symlinks. A symlink at its end is followed only if $2 is given.
# Set `hidden` if a folder on the way can't be entered, so that only sudo could tell what is there.
resolve() {
	real=$1 hops=0 hidden=
	while :; do
		parent=${real%/*} rest=/${real##*/}
		case $rest in / | /. | /..) parent=$real rest= ;; esac
		until cd -P -- "${parent:-/}" 2>/dev/null; do
			[ "$parent" ] || exit 1
			exists "$parent" && [ ! -f "$parent" ] && hidden=1
			rest=/${parent##*/}$rest parent=${parent%/*}
		done
		real=${PWD%/}$rest
		[ "$2" ] && [ -L "$real" ] && [ $((hops += 1)) -le 40 ] || break
		link=$(readlink "$real")
		case $link in /*) real=$link ;; *) real=${real%/*}/$link ;; esac
	done
	real=${real:-/}
}

say_hidden() {
	say o "$1"
	echo '?'
}

# Resolve a path, and report what is there.
found() {
	resolve "$@"
	if [ -L "$real" ] || [ -f "$real" ]; then
		say f "$real"
	elif [ -d "$real" ]; then
		say d "$real"
	elif [ -e "$real" ]; then
		say o "$real"
	elif [ "$hidden" ]; then
		say_hidden "$real"
	else
		say - "$real"
	fi
}

is_tagged() {
	line=
	[ -f "$1/CACHEDIR.TAG" ] && read -r line <"$1/CACHEDIR.TAG"
	case $line in 'Signature: 8a477f597d28d172789f06886806bc55'*) say T "$1" ;; *) return 1 ;; esac
}

# Whether git would ignore a new file in folder $1, whatever its name.
ignores_all_in() {
	case $ignoring in *"$nl+$1$nl"*) return 0 ;; *"$nl-$1$nl"*) return 1 ;; esac
	git_in "$top" check-ignore -q -- "$1/any-name"
	# If git fails, assume that it does.
	if [ $? = 1 ]; then ignoring=$ignoring$nl-$1$nl; else ignoring=$ignoring$nl+$1$nl; fi
	ignores_all_in "$1"
}

# A name such as `target` means nothing in a folder that is ignored as a whole, such as `data`.
is_build_folder() {
	case " $build_names " in *" ${1##*/} "*) ! ignores_all_in "${1%/*}" && say B "$1" ;; *) return 1 ;; esac
}

# Set `in_cache` and `in_build` if folder $1, or one above it in its work tree, is of that kind.
classify_folder() {
	above=$1 in_cache= in_build=
	while [ "$top" ] && [ ${#above} -gt ${#top} ]; do
		case " $cache_names " in *" ${above##*/} "*) in_cache=$above ;; esac
		case $above in *.egg-info) in_cache=$above ;; esac
		is_build_folder "$above" && in_build=1
		above=${above%/*}
	done
}

# Set `top` to the work tree around $1, and `tagged` if $1 is in a cache folder below that.
locate() {
	top=$1 tagged=
	while top=${top%/*} && [ "$top" ] && [ ! -e "$top/.git" ]; do
		is_tagged "$top" && tagged=1
	done
	[ -z "$top" ] || say R "$top"
	classify_folder "${1%/*}"
}

# Whether a folder is a cache or build output with nothing tracked in it, so that its files need not be listed.
is_cache() {
	classify_folder "$1"
	# Only an installed package's repository can be fetched again.
	if [ "${in_cache:-$1}" = "$1" ]; then
		case $1/ in */.git/*) return 1 ;; esac
		[ ! -e "$1/.git" ] || return
	fi
	if [ "$tagged" ] || is_tagged "$1"; then
		[ -z "$top" ] || [ -z "$(git_in "$1" ls-files || echo failed)" ]
	else
		[ "$in_cache$in_build" ] && git_in "$top" check-ignore -q -- "$1"
	fi
}

# Print the repositories and credential files in a build folder, which no build would make again.
find_irreplaceable() (
	folder=$1
	set -f
	IFS=' '
	set -- -name .git -prune -print -o -type d '(' -name '*.egg-info'
	for name in $cache_names $copied_names; do set -- "$@" -o -name "$name"; done
	set -- "$@" ')' -prune -o -type d -name '*.git' -prune -print -o -type f '(' -name .env
	for name in $credentials; do set -- "$@" -o -name "$name"; done
	{ find "$folder" "$@" ')' -print || echo failed; } | head -n $((max_entries + 1))
)

list_irreplaceable() {
	set -f
	for kept in $(find_irreplaceable "$1"); do
		has_room || break
		case $kept in *.git | [!/]*) echo '?' ;; *) say F "$kept" ;; esac
	done
	set +f
}

# Count one more entry, or report that there are too many.
has_room() {
	[ $((max_entries -= 1)) -ge 0 ] && return
	echo '?'
	return 1
}

list() {
	has_room || return
	if [ -L "$1" ] || [ -f "$1" ]; then
		say F "$1"
	elif [ ! -d "$1" ] || [ ! -r "$1" ] || [ ! -x "$1" ]; then
		echo '?'
	elif is_cache "$1"; then
		say C "$1"
		[ -z "$in_build" ] || [ "$in_cache" ] || list_irreplaceable "$1"
	else
		empty=1
		for entry in "${1%/}"/* "${1%/}"/.[!.]* "${1%/}"/..?*; do
			exists "$entry" || continue
			list "$entry" || return
			empty=
		done
		[ -z "$empty" ] || say E "$1"
	fi
}

# Report the files in folder $2 that copying folder $1 over it would replace.
merge() {
	[ -r "$1" ] && [ -x "$1" ] && [ -x "$2" ] || { say_hidden "$2" && return; }
	for entry in "$1"/* "$1"/.[!.]* "$1"/..?*; do
		other=$2/${entry##*/}
		exists "$entry" && exists "$other" || continue
		has_room || return
		if [ -d "$entry" ] && [ -d "$other" ]; then
			[ -z "$top" ] || is_build_folder "$other"
			merge "$entry" "$other" || return
		elif [ -f "$other" ]; then
			resolve "$other" follow
			say F "$real"
		fi
	done
}

query_folder() {
	found "$1" follow
	top=$real
	while [ "$top" ]; do
		git_folder= common=
		if [ -d "$top/.git" ]; then
			git_folder=$top/.git
		elif [ -f "$top/.git" ]; then
			IFS=' ' read -r line git_folder <"$top/.git"
			case $git_folder in /*) ;; *) git_folder=$top/$git_folder ;; esac
		fi
		if [ "$git_folder" ] && [ -e "$git_folder/HEAD" ] && cd -P -- "$git_folder"; then
			say W "$top"
			say G "$PWD"
			[ -f commondir ] && read -r common <commondir
			[ "$common" ] && cd -P -- "$common" && say M "$PWD"
			[ -f "$top/.gitmodules" ] && while IFS=" =$tab" read -r key value || [ "$key" ]; do
				[ "$key" != path ] || say S "$top/$value"
			done <"$top/.gitmodules"
		fi
		top=${top%/*}
	done
}

query_path() { found "$1" follow; }
query_entry() { found "$1"; }

query_file() {
	found "$1" follow
	[ -f "$real" ] && locate "$real" && list "$real"
}

query_tree() {
	found "$1"
	exists "$real" && locate "$real" && list "$real"
}

set_target() {
	target=$2 name=${1%/}
	[ "$3" = onto ] || [ ! -d "$2" ] || target=$2/${name##*/}
}

query_copy() {
	set_target "$@"
	query_file "$target"
	[ -d "$real" ] || return
	merged=$real
	resolve "$1" follow
	{ [ -d "$1" ] || [ "$hidden" ]; } && locate "$merged/" && merge "$1" "$merged"
}

query_move() {
	set_target "$@"
	found "$target"
	if [ -d "$1" ] && [ ! -L "$1" ]; then destination=$real/any-name; else destination=$real; fi
	locate "$destination"
	if [ "$in_cache$in_build" ] && ignores_all_in "${destination%/*}"; then say I "$destination"; else say N "$destination"; fi
	{ [ -L "$real" ] || [ -f "$real" ]; } && list "$real"
}

# Run function $1 for each line of $3, as a path relative to folder $2.
for_each_line() {
	set -f
	for match in $3; do
		set +f
		has_room || break
		case $match in /*) "$1" "$match" ;; *) "$1" "$2/$match" ;; esac
	done
	set +f
}

# A name with a line break arrives in pieces, which don't exist.
existing_tree() { if exists "$1"; then query_tree "$1"; else echo '-/'"$nl"'?'; fi; }

query_find() {
	folder=$1
	shift
	cd -P -- "$folder" || return
	for_each_line existing_tree "$folder" "$(find "$@" -print 2>/dev/null | head -n $((max_entries + 1)))"
}

# Git quotes a name that holds unusual characters.
git_file() {
	case $1 in
	*\" | */) echo '-/'"$nl"'?' ;;
	*) exists "$1" && query_tree "$1" ;;
	esac
}

# Report the files that function $1 prints, relative to the work tree around $2.
git_files() {
	resolve "$2" follow
	locate "$real/"
	if [ "$top" ] && names=$("$@"); then for_each_line git_file "$top" "$names"; else echo '?'; fi
}

ls_files() {
	folder=$1
	shift
	git_in "$folder" -c core.quotePath=false ls-files --full-name "$@"
}

# To compare a file, git would run the repository's filters.
changed_files() {
	folder=$1 revision=$2
	shift 2
	count=0
	for key in $(git_in "$folder" config --name-only --get-regexp '^filter\.'); do
		export "GIT_CONFIG_KEY_$count=$key" "GIT_CONFIG_VALUE_$count=" GIT_CONFIG_COUNT=$((count += 1))
	done
	set -- -c core.quotePath=false diff-index --name-only --cached "${revision:-HEAD}" -- "$@"
	git_in "$folder" "$@" && shift 7 && ls_files "$folder" -m -- "$@"
}

tracked_files() { folder=$1 && shift && ls_files "$folder" -- "$@"; }
untracked_files() { folder=$1 && shift && ls_files "$folder" -o --exclude-standard -- "$@"; }

query_changed() { git_files changed_files "$@"; }
query_tracked() { git_files tracked_files "$@"; }
query_untracked() { git_files untracked_files "$@"; }
query_revision() { git_in "$1" rev-parse -q --verify "$2^{tree}" >/dev/null && found "$1" follow; }

query_program() {
	for candidate; do
		[ -f "$candidate" ] && [ -x "$candidate" ] && found "$candidate" follow && return
	done
}

query_source() {
	for candidate; do
		[ -f "$candidate" ] || continue
		found "$candidate" follow
		set -f
		for pattern in $installed; do
			case $real in $pattern) set +f && return ;; esac
		done
		set +f
		say X "$real"
		return
	done
}

# Answer the query of kind $1 for each match of pattern $2.
matches() {
	kind=$1 glob=$2
	shift 2
	for each in $glob; do
		exists "$each" || continue
		has_room || break
		"query_$kind" "$each" "$@"
	done
}

# The folders that people keep their documents in may have translated names, or be symlinks.
describe_home() {
	found "${1:-/}" follow
	home=$real
	for each in "$home"/*; do
		[ -L "$each" ] && cd -P -- "$each" 2>/dev/null && say L "${each##*/}/$PWD"
	done
	[ -f "$home/.config/user-dirs.dirs" ] && while read -r line; do say U "$line"; done <"$home/.config/user-dirs.dirs"
}

print_git_status() {
	[ "$targets" ] || return
	section "G$top"
	git_in "$top" --literal-pathspecs ls-files -z -t -c -o --exclude-standard -- $targets && printf ok
	targets=
}

print_text() {
	case $(head -c 4 "$1") in *ELF | "$(printf '\317\372\355\376')" | "$(printf '\312\376\272\276')") return ;; esac
	section "X$1"
	head -c "$max_bytes" "$1"
	section "H$1"
	{ git_in "${1%/*}/" cat-file blob "HEAD:./${1##*/}" || printf '\0'; } | head -c "$max_bytes"
}

# Print the report, and then the details of all its files, for which one stat and one git are enough.
print_report() {
	printf '%s\n' "$1"
	set -f
	files= targets= top= path=
	for line in $1; do
		case $line in
		[fd]*) path=${line#?} ;;
		R*)
			[ "R$top" = "$line" ] || print_git_status
			top=${line#R} in_tree=1
			;;
		F*)
			files=$files$nl${line#F}
			case $path/ in "$top"/*) [ -z "$in_tree" ] || targets=$targets$nl$path ;; esac
			in_tree=
			;;
		X*) print_text "${line#X}" ;;
		esac
	done
	print_git_status
	[ "$files" ] || return
	section S
	stat -c '%s %d:%i:%y/%n' -- $files 2>/dev/null || stat -f '%z %d:%i:%Fm/%N' -- $files 2>/dev/null
}
