//! Splits a program's arguments into options and operands, as `getopt_long` does.

#[derive(Default)]
pub struct Arguments<'a> {
    /// Each option's name without dashes, and its value, which can be empty.
    options: Vec<(&'a str, &'a str)>,
    pub operands: Vec<&'a str>,
}

impl<'a> Arguments<'a> {
    /// `value_options` lists the options that require a value, separated by spaces.
    pub fn parse_all(words: &'a [String], value_options: &str) -> Self {
        Self::parse_words(words, value_options, false)
    }

    /// Like [`Self::parse_all`], but the first operand ends the options.
    pub fn parse_leading(words: &'a [String], value_options: &str) -> Self {
        Self::parse_words(words, value_options, true)
    }

    /// Returns whether any of `names`, which are separated by spaces, is present.
    pub fn has_option(&self, names: &str) -> bool {
        self.list_values(names).next().is_some()
    }

    pub fn list_values(&self, names: &str) -> impl Iterator<Item = &'a str> {
        self.options
            .iter()
            .filter(move |(name, _)| contains_name(names, name))
            .map(|(_, value)| *value)
    }

    fn parse_words(words: &'a [String], value_options: &str, stops_at_operand: bool) -> Self {
        let mut arguments = Self::default();
        let mut words = words.iter().map(String::as_str);
        while let Some(word) = words.next() {
            if word == "--" {
                break;
            } else if let Some(name) = word.strip_prefix("--") {
                arguments
                    .options
                    .push(name.split_once('=').unwrap_or_else(|| {
                        (
                            name,
                            if contains_name(value_options, name) {
                                words.next().unwrap_or_default()
                            } else {
                                ""
                            },
                        )
                    }));
            } else if let Some(letters) =
                word.strip_prefix('-').filter(|letters| !letters.is_empty())
            {
                for (index, letter) in letters.char_indices() {
                    let (name, rest) = letters[index..].split_at(letter.len_utf8());
                    if contains_name(value_options, name) {
                        arguments.options.push((
                            name,
                            if rest.is_empty() {
                                words.next().unwrap_or_default()
                            } else {
                                rest
                            },
                        ));
                        break;
                    }
                    arguments.options.push((name, ""));
                }
            } else {
                arguments.operands.push(word);
                if stops_at_operand {
                    break;
                }
            }
        }
        arguments.operands.extend(words);
        arguments
    }
}

fn contains_name(names: &str, name: &str) -> bool {
    names.split_whitespace().any(|candidate| candidate == name)
}
