//! The results, as a Markdown table.

#[derive(Default)]
pub struct Table(Vec<String>);

impl Table {
    /// A figure that must be at most `limit`.
    pub fn at_most(&mut self, work: &str, figure: f64, limit: f64, unit: &str) {
        let digits = if unit.is_empty() && figure.fract() == 0.0 { 0 } else { 1 };
        self.row(
            work,
            &format!("{figure:.digits$}{unit}"),
            "",
            "",
            &format!("{limit}{unit}"),
            figure <= limit,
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
            &limit.to_string(),
            ratio <= limit,
        );
    }

    fn row(&mut self, work: &str, ours: &str, beside: &str, ratio: &str, limit: &str, met: bool) {
        let row = format!(
            "| {work} | {ours} | {beside} | {ratio} | {limit} | {} |",
            if met { "yes" } else { "**no**" }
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
