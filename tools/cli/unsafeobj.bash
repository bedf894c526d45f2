# SPDX-License-Identifier: MIT
# Bash completion for unsafeobj(1). Commands, options and operands are read from its --help.
# What comes out of a heap is only ever compared and copied, never expanded.

# The first words of the lines from the heading $1 to the next blank line.
_unsafeobj_section()
{
	local line word inside=

	while IFS= read -r line; do
		read -r word _ <<<"$line"
		[[ $inside && $line ]] && printf '%s\n' "$word" && continue
		inside=
		[[ $line == "$1" ]] && inside=1
	done
}

# _unsafeobj_candidates KIND HEAP NAME
_unsafeobj_candidates()
{
	case $1 in
	HEAP) "$program" ls --names ;;
	NAME) "$program" ls -- "$2" ;;
	LAYOUT) "$program" show -- "$2" | _unsafeobj_section Layouts: | tail -n +2 ;;
	FIELD) "$program" show -- "$2" "$3" | _unsafeobj_section Fields: | tail -n +2 ;;
	GROUP) compgen -g ;;
	COMMAND...) compgen -c -- "$current" ;;
	option) _unsafeobj_section Options: <<<"$help" ;;
	subcommand) "$program" --help | _unsafeobj_section Commands: && printf '%s\n' --help --version ;;
	esac
}

# Sets kind and operands from the words between the subcommand and the cursor.
_unsafeobj_classify()
{
	local word ended='' usage

	for word; do
		if [[ $kind ]]; then
			kind=
		elif [[ $ended || $word != --* ]]; then
			operands+=("$word")
		elif [[ $word == -- ]]; then
			ended=1
		elif [[ $help =~ $'\n  '"$word "([A-Z][^ ]*) ]]; then
			kind=${BASH_REMATCH[1]}
		fi
	done
	[[ $kind ]] && return
	[[ ! $ended && $current == -* ]] && kind=option && return

	read -r _ _ _ _ usage <<<"$help"
	read -ra usage <<<"${usage/ -- / }"
	kind=${usage[${#operands[@]}]-}
	kind=${kind//[][]/}
	[[ ! $kind && ${usage[*]} == *COMMAND... ]] && kind=FILE
}

# shellcheck disable=SC2162 # read is to take backslashes as the shell does
_unsafeobj()
{
	local program=${1/#\~\//$HOME/} words current replaced help kind='' operands=() candidate

	# COMP_WORDS is cut at colons and equals signs, which names may have. The dot is the cursor.
	read -a words <<<"${COMP_LINE:0:COMP_POINT}."
	current=${words[-1]%.}
	words=("${words[@]#[\'\"]}")
	words=("${words[@]%[\'\"]}")
	# Readline replaces only this end of the word.
	IFS= read replaced <<<"$2"
	COMPREPLY=()
	[[ $current == *"$replaced" ]] || return 0

	if [[ ${#words[@]} -eq 2 ]]; then
		kind=subcommand
	else
		help=$("$program" help "${words[1]}" 2>/dev/null) || return 0
		_unsafeobj_classify "${words[@]:2:${#words[@]}-3}"
	fi
	[[ $kind == FILE ]] && compopt -o default && return 0

	while IFS= read -r candidate; do
		[[ ${candidate//\\\\/} == *\\x* ]] && continue
		candidate=${candidate//\\\\/\\}
		[[ $candidate == "$current"* ]] || continue
		# Readline's own quoting would leave a $ bare.
		printf -v candidate %q "${candidate:${#current}-${#replaced}}"
		COMPREPLY+=("${candidate#\'\'}")
	done < <(_unsafeobj_candidates "$kind" "${operands[0]-}" "${operands[1]-}" 2>/dev/null)
	return 0
}

complete -F _unsafeobj unsafeobj
