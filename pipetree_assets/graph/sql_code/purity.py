"""Whether SQL gives the same rows whenever its tables hold the same rows. When in doubt, it does not."""

from sqlglot import TokenType, exp

from pipetree_assets.graph.sql_code.statement import Statement

# Spark's built-in functions whose result depends on their arguments alone.
_PURE_FUNCTIONS = """
abs acos acosh add_months aggregate any any_value approx_count_distinct approx_percentile array array_agg array_append
array_compact array_contains array_distinct array_except array_insert array_intersect array_join array_max array_min
array_position array_prepend array_remove array_repeat array_size array_sort array_union arrays_overlap arrays_zip ascii
asin asinh assert_true atan atan2 atanh avg base64 bin bit_and bit_count bit_get bit_length bit_or bit_xor bool_and
bool_or bround btrim cardinality cast cbrt ceil ceiling char char_length character_length chr coalesce collate
collect_list collect_set concat concat_ws contains conv convert_timezone corr cos cosh cot count count_if covar_pop
covar_samp crc32 csc cume_dist date date_add date_diff date_format date_from_unix_date date_part date_sub date_trunc
dateadd datediff datepart day dayname dayofmonth dayofweek dayofyear decode degrees dense_rank e element_at elt encode
endswith equal_null every exists exp explode explode_outer expm1 extract factorial filter find_in_set first first_value
flatten floor forall format_number format_string from_csv from_json from_unixtime from_utc_timestamp from_xml get
get_json_object getbit greatest grouping grouping_id hash hex hour hypot if ifnull ilike initcap inline inline_outer
instr isnan isnotnull isnull json_array_length json_object_keys json_tuple kurtosis lag last last_day last_value lcase
lead least left len length levenshtein like listagg ln locate log log10 log1p log2 lower lpad ltrim luhn_check make_date
make_dt_interval make_interval make_timestamp make_timestamp_ltz make_timestamp_ntz make_ym_interval map map_concat
map_contains_key map_entries map_filter map_from_arrays map_from_entries map_keys map_values map_zip_with mask max
max_by md5 mean median min min_by minute mod mode month monthname months_between named_struct nanvl negative next_day
nth_value ntile nullif nullifzero nvl nvl2 octet_length overlay parse_json parse_url percent_rank percentile
percentile_approx percentile_cont percentile_disc pi pmod posexplode posexplode_outer position positive pow power printf
quarter radians raise_error range rank reduce regexp regexp_count regexp_extract regexp_extract_all regexp_instr
regexp_like regexp_replace regexp_substr regr_avgx regr_avgy regr_count regr_intercept regr_r2 regr_slope regr_sxx
regr_sxy regr_syy repeat replace reverse right rint rlike round row_number rpad rtrim sec second sentences sequence sha
sha1 sha2 shiftleft shiftright shiftrightunsigned sign signum sin sinh size skewness slice some sort_array soundex space
split split_part sqrt stack startswith std stddev stddev_pop stddev_samp str_to_map string_agg struct substr substring
substring_index sum tan tanh timestamp_micros timestamp_millis timestamp_seconds timestampadd timestampdiff to_binary
to_char to_csv to_date to_json to_number to_timestamp to_timestamp_ltz to_timestamp_ntz to_unix_timestamp
to_utc_timestamp to_varchar transform transform_keys transform_values translate trim trunc try_add try_avg try_cast
try_divide try_element_at try_mod try_multiply try_subtract try_sum try_to_binary try_to_date try_to_number
try_to_timestamp typeof ucase unbase64 unhex unix_date unix_micros unix_millis unix_seconds unix_timestamp upper
url_decode url_encode var_pop var_samp variance variant_get weekday weekofyear width_bucket window xxhash64 year
zeroifnull zip_with
"""
# Types and keywords that may stand before a parenthesis.
_SYNTAX = """
all and as between bigint binary boolean by case cube dec decimal distinct div double else except float for from group
having in int intersect interval is join lateral minus not nulls numeric on or over pivot rollup select sets smallint
string then timestamp tinyint union unpivot using values varchar when where
"""
_PURE = frozenset((_PURE_FUNCTIONS + _SYNTAX).split())
# These need no parentheses to read the clock, the session or a file's name, or to draw a sample.
_VOLATILE_WORDS = {
    *("current_date", "current_time", "current_timestamp", "localtimestamp", "current_user", "session_user", "user"),
    *("current_catalog", "current_schema", "current_database", "current_path", "tablesample", "_metadata"),
}
_RELATIVE_DAYS = ("now", "today", "tomorrow", "yesterday")


def is_pure(statement: Statement) -> bool:
    tree = statement.tree
    if tree is None or "${" in statement.text or tree.find(exp.QueryTransform, exp.Placeholder, exp.Parameter):
        return False
    if isinstance(tree, exp.Create) and not tree.expression:
        return False
    table_starts = {read.first for read in statement.reads}
    for index, (word, token) in enumerate(zip(statement.words, statement.tokens, strict=True)):
        if word in _VOLATILE_WORDS and (word == "_metadata" or statement.word(index - 1) != "."):
            return False
        if token.token_type is TokenType.STRING and token.text.strip().lower().partition(" ")[0] in _RELATIVE_DAYS:
            return False
        if statement.word(index + 1) != "(" or not statement.is_name(index) or index in table_starts:
            continue
        names_columns = token.text.lower() in statement.relation_aliases | {statement.created_view}
        if names_columns and token.start in statement.identifier_starts:
            continue
        reads_clock = word == "unix_timestamp" and statement.word(index + 2) == ")"
        if word not in _PURE or reads_clock or statement.word(index - 1) == ".":
            return False
    return True
