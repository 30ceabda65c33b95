# Records when agents' commands ran, relative to the snapshots. timeline.py explains the log and reads it.

# mark_running ID OWN_STORES PATH...: a command is about to run in the OWN_STORES' workspaces, and may change the
# paths. Any other workspace that overlaps one of the paths is marked too.
mark_running() {
	id=$1 own=$2
	shift 2
	for other in "$storage"/*/running; do
		other=${other%/*}
		[ -O "$other" ] || continue
		case $own in *"${other##*/}"*) : >"$other/running/$id" && continue ;; esac
		read_line "$other/workspace"
		for path; do
			case $path/ in "$line"/*) ;; *) case $line/ in "$path"/*) ;; *) continue ;; esac ;; esac
			{ : >"$other/running/$id" && echo 'scan -' >>"$other/log"; } 2>/dev/null || :
			break
		done
	done
}

mark_ended() { for id; do rm -f "$storage"/*/running/"$id"; done; }

prepare_log() { [ -d "$store/running" ] || mkdir -p "$store/running"; }

# Takes a note in JSON. Prints the ids of the running commands, and sets $activity.
log_scan() {
	printf 'scan %s %s\n' "${work##*/}" "$1" >>"$store/log"
	activity=idle
	for marker in "$store"/running/*; do
		[ ! -f "$marker" ] || { activity=busy && print_list "${marker##*/}"; }
	done
	next_section
}

log_state() { echo "state ${work##*/} $tree $repositories $scope $activity" >>"$store/log"; }

read_log() { cat "$store/log.old" "$store/log" 2>/dev/null || :; }
