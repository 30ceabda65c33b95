# Records when agents' commands ran, relative to the snapshots. timeline.py explains the log and reads it.

overlap() { case $1/ in "$2"/*) ;; *) case $2/ in "$1"/*) ;; *) false ;; esac ;; esac; }

# mark_running ID OWN_STORES PATH...: a command is about to run in the OWN_STORES' workspaces, and may change the
# paths. Any other workspace that overlaps one of the paths is marked too, which sets $marked.
mark_running() {
	id=$1 own=$2 marked= started=$1
	shift 2
	for other in "$storage"/*/running; do
		other=${other%/*}
		[ -O "$other" ] || continue
		case $own in *"${other##*/}"*) : >"$other/running/$id" && continue ;; esac
		read_line "$other/workspace"
		for path; do
			overlap "$path" "$line" || continue
			{ true >"$other/running/$id" && echo 'scan -' >>"$other/log"; } 2>/dev/null || :
			marked=marked
			break
		done
	done
}

mark_ended() { for id; do rm -f "$storage"/*/running/"$id"; done; }

# The end of an external command may never be reported, so a restore ends it.
end_external() { rm -f "$store"/running/*.external; }

# prepare_log KEY ROOT: a new store starts with the commands that are running in the workspaces that overlap its own.
prepare_log() {
	[ ! -d "$storage/$1/running" ] || return 0
	mkdir -p "$storage/$1/running"
	[ -f "$storage/$1/workspace" ] || printf '%s\n' "$2" >"$storage/$1/workspace"
	for marker in "$storage"/*/running/*; do
		read_line "${marker%/running/*}/workspace"
		if [ -f "$marker" ] && overlap "$2" "$line"; then : >"$storage/$1/running/${marker##*/}"; fi
	done
}

# Takes a note, a JSON object that isn't empty. Prints the ids of the running commands, and sets $activity.
log_scan() {
	printf 'scan %s %s, "starts": "%s"}\n' "${work##*/}" "${1%?}" "${started-}" >>"$store/log"
	activity=
	for marker in "$store"/running/*; do
		[ ! -f "$marker" ] || { activity=${activity:+$activity,}${marker##*/} && print_list "${marker##*/}"; }
	done
	: "${activity:=idle}"
	next_section
}

log_state() { echo "state ${work##*/} $tree $repositories $scope $activity" >>"$store/log"; }

read_log() { cat "$store/log.old" "$store/log" 2>/dev/null || :; }

# Print the workspace and the log of the few other stores that were used last.
read_other_logs() {
	cd "$storage"
	ls -t -- */log 2>/dev/null | grep -vxF "${store##*/}/log" | head -n 5 | while read -r log; do
		store=$storage/${log%/log}
		read_line "$store/workspace"
		printf %s "$line"
		next_section
		read_log
		next_section
	done
}
