//! The results, as a Markdown table.

#[derive(Default)]
pub struct Table(Vec<String>);

impl Table {
    /// A figure that must be at most `limit`.
    pub fn at_most(&mut self, work: &str, figure: f64, limit: f64, unit: &str) {
        let digits = if unit.is_empty() && figure.fract() == 0.0 {
            0
        } else if figure < 5.0 {
            2
        } else {
            1
        };
        self.row(
            work,
            &format!("{figure:.digits$}{unit}"),
            "",
            "",
            &format!("{limit}{unit}"),
            Some(figure <= limit),
        );
    }

    /// Our figure over a baseline's, which must be at most `limit`.
    pub fn ratio(
        &mut self,
        work: &str,
        ours: f64,
        (name, theirs): (&str, f64),
        limit: f64,
        unit: &str,
    ) {
        let (ratio, beside) = (ours / theirs, format!("{name}: {theirs:.2}{unit}"));
        self.row(
            work,
            &format!("{ours:.2}{unit}"),
            &beside,
            &format!("{ratio:.3}"),
            &format!("{limit:.3}"),
            Some(ratio <= limit),
        );
    }

    /// For comparison, with no target.
    pub fn beside(&mut self, work: &str, ours: f64, (name, theirs): (&str, f64), unit: &str) {
        let (ratio, beside) =
            (format!("{:.3}", ours / theirs), format!("{name}: {theirs:.2}{unit}"));
        self.row(work, &format!("{ours:.2}{unit}"), &beside, &ratio, "", None);
    }

    pub fn figure(&mut self, work: &str, figure: f64, unit: &str) {
        self.row(work, &format!("{figure:.0}{unit}"), "", "", "", None);
    }

    fn row(
        &mut self,
        work: &str,
        ours: &str,
        beside: &str,
        ratio: &str,
        limit: &str,
        met: Option<bool>,
    ) {
        let row = format!(
            "| {work} | {ours} | {beside} | {ratio} | {limit} | {} |",
            met.map_or("", |met| if met { "yes" } else { "**no**" })
        );
        eprintln!("{row}");
        self.0.push(row);
    }

    pub fn print(&self) {
        println!(
            "\n| Work | clusterwarden | Beside | Ratio | At most | Met |\n|---|---|---|---|---|---|"
        );
        self.0.iter().for_each(|row| println!("{row}"));
    }
}

/// `share` is 0.5 for the median.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[((values.len() as f64 * share).ceil() as usize).saturating_sub(1)]
}

pub fn millis(duration: std::time::Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}
