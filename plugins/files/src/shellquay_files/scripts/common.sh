# What read.sh and write.sh share. Their input starts with a line that holds the path, escaped for printf's %b, so
# that any bytes arrive unchanged on every transport.

unset CDPATH
export LC_ALL=C
read -r path
path=$(printf '%b.' "$path")
path=${path%.}

exists() { [ -e "$1" ] || [ -L "$1" ]; }

# Busybox's test goes by the mode alone, and misses an ACL.
can_write() { [ -w "$1" ] || (: >>"$1") 2>/dev/null; }

# Set `real` to path $1 without symlinks, and `folder` to the nearest folder above it that can be entered.
resolve() {
	real=$1 hops=0
	while :; do
		folder=${real%/*} rest=/${real##*/}
		until cd -P -- "${folder:-/}" 2>/dev/null; do
			[ "$folder" ] || return
			rest=/${folder##*/}$rest folder=${folder%/*}
		done
		folder=${PWD%/} real=${PWD%/}$rest
		[ -L "$real" ] || return 0
		[ $((hops += 1)) -le 40 ] || return
		link=$(readlink "$real" && echo .)
		case $link in /*) real=${link%??} ;; *) real=$folder/${link%??} ;; esac
	done
}

# Print a file's mode, owner, group, number of links and size.
attributes() { stat -c '%a %u %g %h %s' "$1" 2>/dev/null || stat -f '%Mp%Lp %u %g %l %z' "$1" 2>/dev/null; }
