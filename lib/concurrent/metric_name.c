// SPDX-License-Identifier: MIT
/*
 * A series is named NAME, or NAME{LABEL="VALUE",...} with the labels sorted, empty ones left out,
 * and backslash, quote and newline escaped. A set of labels has one spelling and a spelling has one
 * reading, so the heap's table of names is the only index that series need.
 */
#include <string.h>

#include "metric.h"

static bool is_word_byte(char c)
{
	return (c >= 'a' && c <= 'z') || c == '_' || (c >= '0' && c <= '9') ||
	       (c >= 'A' && c <= 'Z');
}

static int check_word(const char *what, const char *word)
{
	const char *end = word;

	while (is_word_byte(*end))
		end++;
	if (*end || end == word || (*word >= '0' && *word <= '9'))
		return uo_fail(-EINVAL, "the %s name '%s' does not match [a-zA-Z_][a-zA-Z0-9_]*",
			       what, word);
	return 0;
}

int uo_metric_check_name(const char *name)
{
	if (!name)
		return uo_fail(-EINVAL, "a metric needs a name");
	if (strlen(name) > UO_MAX_METRIC_NAME)
		return uo_fail(-ENAMETOOLONG, "a metric's name has at most %d bytes",
			       UO_MAX_METRIC_NAME);
	return check_word("metric", name);
}

static int check_label(const char *name, const char *value)
{
	if (!value)
		return uo_fail(-EINVAL, "the label '%s' has no value", name);
	if (!strncmp(name, "__", 2) || !strcmp(name, "le") || !strcmp(name, "quantile") ||
	    !strcmp(name, UO_ORIGIN_LABEL))
		return uo_fail(-EINVAL, "the label name '%s' is reserved", name);
	return check_word("label", name);
}

/* Checks @labels and copies them to @sorted, without the empty ones. The two may be one array. */
static int sort_labels(const char *const *labels, const char **sorted)
{
	unsigned int count, kept = 0;

	for (count = 0; labels && labels[count]; count += 2) {
		const char *name = labels[count], *value = labels[count + 1];
		int error = check_label(name, value), order = -1;
		unsigned int at;

		if (error)
			return error;
		if (count == 2 * UO_MAX_LABELS)
			return uo_fail(-E2BIG, "a series has at most %d labels", UO_MAX_LABELS);
		for (at = count; at && (order = strcmp(sorted[at - 2], name)) > 0; at -= 2) {
			sorted[at] = sorted[at - 2];
			sorted[at + 1] = sorted[at - 1];
		}
		if (!order)
			return uo_fail(-EINVAL, "the label '%s' is given twice", name);
		sorted[at] = name;
		sorted[at + 1] = value;
	}
	for (unsigned int i = 0; i < count; i += 2) {
		if (*sorted[i + 1]) {
			sorted[kept++] = sorted[i];
			sorted[kept++] = sorted[i + 1];
		}
	}
	sorted[kept] = NULL;
	return 0;
}

/* Returns the new length. One past UO_MAX_NAME means that the text does not fit. */
static size_t append(char *text, size_t length, const char *piece, bool escape)
{
	for (; *piece && length <= UO_MAX_NAME; piece++) {
		if (escape && (*piece == '\\' || *piece == '"' || *piece == '\n'))
			text[length++] = '\\';
		if (length <= UO_MAX_NAME)
			text[length++] = escape && *piece == '\n' ? 'n' : *piece;
	}
	return length;
}

int uo_series_spell(const char *name, const char *const *labels, char text[UO_MAX_NAME + 1])
{
	const char *sorted[2 * UO_MAX_LABELS + 1];
	int error = uo_metric_check_name(name) ?: sort_labels(labels, sorted);
	size_t length;

	if (error)
		return error;
	length = append(text, 0, name, false);
	for (const char **label = sorted; *label; label += 2) {
		length = append(text, length, label == sorted ? "{" : ",", false);
		length = append(text, length, label[0], false);
		length = append(text, length, "=\"", false);
		length = append(text, length, label[1], true);
		length = append(text, length, label[2] ? "\"" : "\"}", false);
	}
	if (length > UO_MAX_NAME)
		return uo_fail(-ENAMETOOLONG, "'%s' with these labels takes more than %d bytes",
			       name, UO_MAX_NAME);
	text[length] = '\0';
	return 0;
}

/* Unescapes a value in place. Returns what follows its closing quote, or null. */
static char *parse_value(char *from)
{
	char *to = from;

	for (; *from != '"'; from++) {
		bool escaped = *from == '\\';

		from += escaped;
		if (!*from || (escaped && *from != '\\' && *from != '"' && *from != 'n'))
			return NULL;
		*to++ = escaped && *from == 'n' ? '\n' : *from;
	}
	*to = '\0';
	return from + 1;
}

/* People type series too, so any order will do, and so will spaces after a comma. */
static bool parse_labels(char *at, const char **labels)
{
	unsigned int count = 0;

	while (*at != '}') {
		char *equals = strchr(at, '=');

		if (!equals || equals[1] != '"' || count == 2 * UO_MAX_LABELS)
			return false;
		*equals = '\0';
		labels[count++] = at;
		labels[count++] = equals + 2;
		at = parse_value(equals + 2);
		if (!at || (*at != ',' && *at != '}'))
			return false;
		if (*at == ',')
			at += 1 + strspn(at + 1, " ");
	}
	labels[count] = NULL;
	return !at[1] && !sort_labels(labels, labels);
}

/* Fills in the name and labels from the object's name. */
void uo_series_parse(struct uo_metric *metric)
{
	const char *text = metric->object.text, *brace = strchr(text, '{');

	if (brace && brace != text) {
		memcpy(metric->text_, text, metric->object.length + 1);
		metric->text_[brace - text] = '\0';
		metric->name = metric->text_;
		if (parse_labels(metric->text_ + (brace - text) + 1, metric->labels))
			return;
	}
	metric->name = text;
	metric->labels[0] = NULL;
}

/* The name of an object that describes the metric @name. */
int uo_metric_key(const char *prefix, const char *name, char key[UO_MAX_NAME + 1])
{
	if (!name || !*name)
		return uo_fail(-EINVAL, "a metric needs a name");
	if (strlen(prefix) + strlen(name) > UO_MAX_NAME)
		return uo_fail(-ENAMETOOLONG, "the metric's name is too long");
	strcpy(stpcpy(key, prefix), name);
	return 0;
}
